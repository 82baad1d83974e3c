#include "roman.h"

#include <string.h>

static const struct {
    int value;
    const char *letters;
} parts[] = {{1000, "M"}, {900, "CM"}, {500, "D"}, {400, "CD"}, {100, "C"}, {90, "XC"}, {50, "L"},
             {40, "XL"},  {10, "X"},   {9, "IX"},  {5, "V"},    {4, "IV"},  {1, "I"}};

char *roman_format(int number, char out[ROMAN_SIZE]) {
    out[0] = '\0';
    for (size_t part = 0; number > 0 && number < 4000; part++)
        for (; number >= parts[part].value; number -= parts[part].value)
            strcat(out, parts[part].letters);
    return out;
}

int roman_parse(const char *numeral) {
    char standard[ROMAN_SIZE];
    const char *rest = numeral;
    int number = 0;
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++) {
        size_t length = strlen(parts[part].letters);
        for (; strncmp(rest, parts[part].letters, length) == 0; rest += length)
            number += parts[part].value;
    }
    return strcmp(roman_format(number, standard), numeral) == 0 ? number : 0;
}
