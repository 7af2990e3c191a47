"""What trials must have reached before they count for `equivalent`."""
