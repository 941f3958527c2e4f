# At the end, so that stock DAOS's programs of the same names still come first.
PATH=$PATH:/opt/railyard/bin
XDG_DATA_DIRS=${XDG_DATA_DIRS:-/usr/local/share:/usr/share}:/opt/railyard/share
export PATH XDG_DATA_DIRS
