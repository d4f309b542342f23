module strobe/client

go 1.22
