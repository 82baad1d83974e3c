#include "check.h"
#include "roman.h"

static void tests(void) {
    char out[ROMAN_SIZE];
    int number = 1;
    while (number < 4000 && roman_parse(roman_format(number, out)) == number)
        number++;
    CHECK("reads_every_numeral", number == 4000);
    CHECK("refuses_four_in_a_row", roman_parse("IIII") == 0);
    CHECK("refuses_wrong_order", roman_parse("IC") == 0);
    CHECK("refuses_other_letters", roman_parse("XIZ") == 0);
}
