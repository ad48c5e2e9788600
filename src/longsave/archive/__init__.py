"""A slot's files to and from class-free content, with the manifest, the checksums and the seal."""
