"""The kernels of the `Rowwise` primitives. Like a reduction, each says where it reads, and then emits."""
