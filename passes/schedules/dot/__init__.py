"""The dot-product schedule: the CPU schedule on words that each hold a few narrow values of K."""
