"""Self-contained HTML pages: templates, thumbnails and charts."""
