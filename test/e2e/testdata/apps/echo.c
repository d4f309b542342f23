/* Publishes the available memory that it reads from the blackboard, and stays until its input ends. */
#include <math.h>
#include <stdio.h>
#include <strobe.h>
#include <unistd.h>

int main(void)
{
    const char *const metrics[] = {"mem_available_bytes"};
    strobe_reader *reader;
    while (!(reader = strobe_reader_open(NULL, "meminfo", "", metrics, 1)))
        usleep(10000);
    strobe_reading reading;
    while (strobe_reader_read(reader, &reading, NULL) != STROBE_FRESH || isnan(reading.value))
        usleep(10000);
    strobe_gauge_set(strobe_gauge_get("available", NULL), reading.value);
    while (getchar() != EOF)
        ;
    return 0;
}
