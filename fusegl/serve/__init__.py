"""The server behind `fusegl serve`. Nothing here is public but its routes."""
