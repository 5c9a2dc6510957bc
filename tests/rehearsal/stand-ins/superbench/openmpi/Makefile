include config.mk

libmpi.so: mpi.c
	cc -shared -fPIC -Wl,-soname,$@ $(LDFLAGS) $< -o $@

install:
	install -D libmpi.so $(DESTDIR)$(prefix)/lib/libmpi.so
	install -D mpirun $(DESTDIR)$(prefix)/bin/mpirun
