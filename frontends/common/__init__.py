"""What all frontends share."""
