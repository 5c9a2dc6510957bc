int results();

// Like the real sample, it does not include <cassert>.
int main() { assert(results() == 0); }
