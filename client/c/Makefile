PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
BUILD ?= build
CFLAGS ?= -O2 -g
VERSION = 1.0.0

WARNINGS = -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
# The library has a thread, so its code must outlive a dlclose.
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -Wl,-z,nodelete
PUBLISH = $(BUILD)/update.o $(BUILD)/series.o $(BUILD)/link.o

.PHONY: all install clean

all: $(BUILD)/libstrobe.a $(BUILD)/libstrobe.so $(BUILD)/libstrobe-mpi.so

$(BUILD)/%.o: %.c strobe.h internal.h mpi_operations.h
	@mkdir -p $(BUILD)
	$(CC) -std=c11 -D_GNU_SOURCE -fPIC -pthread $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/libstrobe.a: $(PUBLISH) $(BUILD)/reader.o
	$(AR) rcs $@ $^

$(BUILD)/libstrobe.so.1: $(PUBLISH) $(BUILD)/reader.o
	$(LINK) -Wl,-soname,libstrobe.so.1 -o $@ $^

$(BUILD)/libstrobe.so: $(BUILD)/libstrobe.so.1
	ln -sf libstrobe.so.1 $@

$(BUILD)/libstrobe-mpi.so: $(PUBLISH) $(BUILD)/mpi.o mpi.map
	$(LINK) -Wl,--version-script=mpi.map -o $@ $(filter %.o,$^) -ldl

# Fortran's module files differ between compilers, so the module is installed as source.
install: all
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 strobe.h strobe.f90 '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 $(BUILD)/libstrobe.a $(BUILD)/libstrobe.so.1 $(BUILD)/libstrobe-mpi.so '$(DESTDIR)$(LIBDIR)'
	ln -sf libstrobe.so.1 '$(DESTDIR)$(LIBDIR)/libstrobe.so'
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' strobe.pc.in \
		>'$(DESTDIR)$(LIBDIR)/pkgconfig/strobe.pc'

clean:
	rm -rf $(BUILD)
