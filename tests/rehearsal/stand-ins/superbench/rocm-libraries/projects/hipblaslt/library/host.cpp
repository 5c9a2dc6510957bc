// The image must load the base's library in place of this one.
