"""How much IR is accepted. Each limit is far above real use, and keeps a refusal quick."""

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 64  # of brackets of any kind
MAX_RANK = 32
MAX_INTEGER_BITS = 128
MAX_CONSTANT_ELEMENTS = 2**20  # of a vector or tensor type, since a constant of that type is stored whole
MAX_ALIAS_EXPANSION = 4 * 2**20  # characters, on top of 16 times the length of the file
MAX_VIEW_LAYERS = 256
MAX_VIEW_TERMS = 2048  # how often one coordinate of a view can occur in the address
