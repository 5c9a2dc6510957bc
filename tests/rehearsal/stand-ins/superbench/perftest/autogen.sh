#!/bin/sh
set -eu
autoconf && automake && libtoolize
install configure.in configure
