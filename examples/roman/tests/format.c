#include <string.h>

#include "check.h"
#include "roman.h"

static int gives(int number, const char *numeral) {
    char out[ROMAN_SIZE];
    return strcmp(roman_format(number, out), numeral) == 0;
}

static void tests(void) {
    CHECK("adds", gives(2027, "MMXXVII"));
    CHECK("subtracts", gives(1994, "MCMXCIV"));
    CHECK("fits_the_longest", gives(3888, "MMMDCCCLXXXVIII"));
    CHECK("has_no_zero", gives(0, ""));
    CHECK("stops_at_3999", gives(4000, ""));
}
