"""The server-rendered web pages, which share their SQL models and templates with the report."""
