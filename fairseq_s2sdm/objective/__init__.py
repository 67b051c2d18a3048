"""The maths: tensors in, surrogate losses out. Imports torch alone."""
