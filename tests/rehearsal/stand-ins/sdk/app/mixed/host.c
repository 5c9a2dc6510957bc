int on_the_host(void) { return 1; }
