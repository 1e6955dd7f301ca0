"""Files, folders, tables, videos and arrays in; upright RGB pictures out."""
