"""The bridges to the C++ core and to the reader of LIBSVM's text."""
