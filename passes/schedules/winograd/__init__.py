"""The CPU schedule applied to Winograd's form of a 3x3 convolution."""
