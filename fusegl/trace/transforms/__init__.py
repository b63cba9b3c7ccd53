"""`grad`, `vmap` and their kin on stand-ins. Each traces its function, for `fusegl/transforms/`."""
