"""The store: SQLite files, or PostgreSQL."""
