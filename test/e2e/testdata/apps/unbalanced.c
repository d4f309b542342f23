/* Rank 1 takes far longer over each step, and the others wait for it. It is also C++. */
#include <mpi.h>
#include <time.h>

int main(int argc, char **argv)
{
    int rank, size;
    double values[100] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < 10; step++) {
        struct timespec work = {0, rank == 1 ? 150000000 : 5000000};
        nanosleep(&work, NULL);
        MPI_Allreduce(MPI_IN_PLACE, values, 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }

    /* Arguments that MPI ignores must not be looked at. */
    if (rank == 0) {
        MPI_Gather(MPI_IN_PLACE, 1, MPI_DATATYPE_NULL, values, 2, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        MPI_Send(values, 3, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Gather(values, 2, MPI_DOUBLE, NULL, 1, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
    }
    if (rank == 1)
        MPI_Recv(values, 100, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    /* Only part of one element arrives. */
    MPI_Datatype ten;
    MPI_Type_contiguous(10, MPI_DOUBLE, &ten);
    MPI_Type_commit(&ten);
    if (rank == 1)
        MPI_Send(values, 7, MPI_DOUBLE, 2, 0, MPI_COMM_WORLD);
    if (rank == 2)
        MPI_Recv(values, 1, ten, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(values, 5, MPI_INT, (rank + 1) % size, 0, values + 50, 20, MPI_INT, (rank + size - 1) % size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
