"""A lake in S3, or in any store that speaks its API."""
