"""The part of `tf.data` that a signature or the initializer of a table can hold."""
