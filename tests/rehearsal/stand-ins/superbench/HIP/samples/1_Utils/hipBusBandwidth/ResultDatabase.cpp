int results() { return 0; }
