// Reading arrays from 2-D textures.

// A texture is 2^shift texels wide.
uvec4 fetch(usampler2D array, int texel, int shift) {
    return texelFetch(array, ivec2(texel & ((1 << shift) - 1), texel >> shift), 0);
}
