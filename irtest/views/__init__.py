"""Ways to show a `Report`: coloured text for people, and JSON for programs."""
