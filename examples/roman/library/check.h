/* A test framework in one header: it writes junit.xml, which Gyre finds by its name. */
#include <stdio.h>

static FILE *report;
static int failures;

#define CHECK(name, condition) record(name, condition, __FILE__, __LINE__)

static void record(const char *name, int holds, const char *file, int line) {
    printf("%s %s\n", holds ? "ok  " : "FAIL", name);
    fprintf(report, "<testcase classname=\"roman\" name=\"%s\">", name);
    if (!holds) {
        failures++;
        fprintf(report, "<failure message=\"the check at %s:%d is false\"/>", file, line);
    }
    fputs("</testcase>\n", report);
}

static void tests(void);

int main(void) {
    report = fopen("junit.xml", "w");
    if (!report)
        return 2;
    fputs("<testsuite>\n", report);
    tests();
    fputs("</testsuite>\n", report);
    return fclose(report) ? 2 : failures > 0;
}
