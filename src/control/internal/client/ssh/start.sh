# Starts Railyard's daos_server on a host, for dmg. /bin/sh reads this from stdin, so the login shell may be any.
# dmg sets the variables that are not set here, and sends nothing more until a line with $mark asks for it.

say() { printf '\n%s%s\n' "$mark" "$*"; }

fail() {
	say failed "$@"
	exit 1
}

# try runs a command that writes to the home folder, and fails with the system's reason.
try() { output=$(LC_ALL=C "$@" 2>&1) || fail home "$(printf '%s\n' "$output" | sed -n '1s/.*: //p')"; }

# receive copies so many bytes of stdin. It gives up on a connection that was cut without a word.
# It replaces the subshell that calls it.
receive() { exec timeout 30 dd bs=64K count="$1" iflag=fullblock,count_bytes status=none; }

append() { receive "$1" >>"$new"; }

# cached holds if only this user could have written the program, and nothing has since it was checked.
# Any write would have replaced the time that it was given then.
cached() {
	[ -O "$name" ] && [ -x "$name" ] && [ "$(stat -c '%A %s %Y' "$name")" = "-r-x------ $size $checked" ]
}

copy() {
	trap 'rm -f "$new"' EXIT
	trap 'exit 1' HUP INT PIPE TERM
	try mktemp ./.new.XXXXXX
	new=$output
	try chmod 700 "$new"
	[ -x "$new" ] || fail noexec
	left=$size
	while [ "$left" -gt 0 ]; do
		say next
		try append $((left < part ? left : part))
		left=$((left - part))
	done
	[ "$(stat -c %s "$new")" = "$size" ] || fail damaged
	found=$("$new" stdio --digest </dev/null) || fail unusable
	[ "$found" = "$digest" ] || fail damaged
	try chmod 500 "$new"
	try touch -d "@$checked" "$new"
	# Hosts may share this folder. A good copy is never replaced, since another host may be running it.
	if [ -e "$name" ] || [ -L "$name" ]; then
		cached || try rm -f "$name"
	fi
	ln "$new" "$name" 2>/dev/null || cached || try mv -T "$new" "$name"
	rm -f "$new"
	trap - EXIT HUP INT PIPE TERM
	cached || fail modes
	find . -maxdepth 1 \( -name 'server-????????????????????????????????' -o -name '.new.??????' \) \
		-ctime +7 -delete 2>/dev/null
}

run_cached() {
	machine=$(uname -sm)
	[ "$machine" = "$platform" ] || fail platform "$machine"
	umask 077
	folder=${HOME:-~}/.cache/railyard
	[ -d "$folder" ] || try mkdir -p "$folder"
	# From here on the folder is held open, so whoever may rename its parents cannot swap it.
	cd "$folder" || fail home "Permission denied"
	case $(stat -c %A .) in
	d????-??-?) [ -O . ] || fail unsafe ;;
	*) fail unsafe ;;
	esac
	until cached; do
		say missing
		case $(receive 1) in
		a) ;; # look again
		c) copy ;;
		*) exit 1 ;;
		esac
	done
	exec "./$name" stdio
}

run_installed() {
	case $installed in "~/"*) installed=$HOME/${installed#??} ;; esac
	[ -f "$installed" ] && [ -x "$installed" ] || fail absent
	# Stock DAOS has a program of the same name, which must not be run. A script is the user's own wrapper.
	[ "$(head -c 2 "$installed")" = '#!' ] || grep -qF "$module" "$installed" || fail foreign
	say starting
	exec "$installed" stdio
}

PATH=$PATH:/usr/bin:/bin
if [ -n "$installed" ]; then run_installed; else run_cached; fi
