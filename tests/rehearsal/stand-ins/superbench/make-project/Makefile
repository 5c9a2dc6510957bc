include config.mk

# The program says how many jobs its build was allowed.
@PROGRAM@:
	printf '#!/bin/sh\necho %s\n' "$(filter -j%,$(MAKEFLAGS))" > $@

install:
	install -D @PROGRAM@ $(prefix)/bin/@PROGRAM@
