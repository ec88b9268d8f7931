"""Small services that have nothing to do with convolutions."""
