"""`irtest precision` on real models, held against outside witnesses."""
