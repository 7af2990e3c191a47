"""Ways to show a `Report`: coloured text and pages for people, and JSON for programs."""
