/* Counts its lines of input, and makes one series that is refused. */
#include <stdio.h>
#include <strobe.h>

int main(void)
{
    strobe_counter *lines = strobe_counter_get("lines", "language=c");
    strobe_counter_add(strobe_counter_get("not valid", NULL), 1);
    puts("ready");
    fflush(stdout);
    for (int c; (c = getchar()) != EOF;)
        strobe_counter_add(lines, c == '\n');
    return 0;
}
