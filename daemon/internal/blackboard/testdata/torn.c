/* Reads a row in which metric i is the tick's number plus i, until it has seen 2000 ticks. */
#include <stdio.h>
#include <strobe.h>

int main(int argc, char **argv)
{
    const char *const metrics[] = {"m0", "m31", "m63"};
    strobe_reader *reader = strobe_reader_open(argv[argc - 1], "wide", "a", metrics, 3);
    if (!reader) {
        perror("strobe_reader_open");
        return 1;
    }
    double last = 0;
    for (int ticks = 0; ticks < 2000;) {
        strobe_reading r[3];
        int64_t time_us;
        if (strobe_reader_read(reader, r, &time_us) == STROBE_REPLACED && strobe_reader_reopen(reader) != 0)
            return 1;
        if (r[0].value != (double)time_us || r[1].value != r[0].value + 31 || r[2].value != r[0].value + 63 || r[0].value < last) {
            fprintf(stderr, "torn: %g %g %g after %g\n", r[0].value, r[1].value, r[2].value, last);
            return 1;
        }
        ticks += r[0].value > last;
        last = r[0].value;
    }
    strobe_reader_close(reader);
    return 0;
}
