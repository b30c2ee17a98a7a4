"""Keras files, versions 2 and 3, read without Keras or TensorFlow."""
