"""Alembic's steps, which bring any released store up to `schema.HEAD` when it is opened."""
