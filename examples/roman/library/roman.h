#ifndef ROMAN_H
#define ROMAN_H

#define ROMAN_SIZE 16

/* Writes a number from 1 to 3999 as a numeral. Any other gives an empty string. */
char *roman_format(int number, char out[ROMAN_SIZE]);

/* Returns the numeral's value, or 0 if it is not in standard form. */
int roman_parse(const char *numeral);

#endif
