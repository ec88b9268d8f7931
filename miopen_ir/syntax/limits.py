"""How much IR is accepted. Each limit is far above real use, and keeps a refusal quick."""

TOO_DEEP = "an expression or attribute is nested too deeply, past the limit of Python's stack"

MAX_FILE_BYTES = 512 * 2**20  # A network's weights take eight characters each.
MAX_NESTING = 64  # of brackets of any kind, and of aliases within aliases
MAX_RANK = 32
MAX_INTEGER_BITS = 128
MAX_VECTOR_ELEMENTS = 2**20
MAX_SPLAT_ELEMENTS = 2**27  # of all the splats in a file together, since each is stored whole
# The text that aliases stand for may be this many characters, plus so many for each character of the file.
MAX_ALIAS_EXPANSION = 4 * 2**20
ALIAS_EXPANSION_PER_CHARACTER = 16
MAX_VIEW_LAYERS = 256
MAX_VIEW_TERMS = 2048  # how often one coordinate of a view can occur in the address
