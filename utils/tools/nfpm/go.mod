module nfpm-tools

go 1.26.8
