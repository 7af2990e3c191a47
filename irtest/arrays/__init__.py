"""The arrays that users bring as inputs or recorded outputs, and witnesses."""
