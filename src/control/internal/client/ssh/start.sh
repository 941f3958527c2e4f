# Starts Railyard's daos_server on a host, for dmg. /bin/sh reads this from stdin, so the login shell may be any.
# dmg sets the variables that are not set here, and sends nothing more until a line with $mark asks for it.

say() { printf '\n%s%s\n' "$mark" "$*"; }

fail() {
	say failed "$@"
	exit 1
}

# fail_writing gives the system's reason, which ends the first line of $output.
fail_writing() { fail home "$(printf '%s\n' "$output" | sed -n '1s/.*: //p')"; }

# try runs a command that writes to the home folder.
try() { output=$(LC_ALL=C "$@" 2>&1) || fail_writing; }

# receive copies so many bytes of stdin. It gives up on a connection that was cut without a word.
# It replaces the subshell that calls it.
receive() { exec timeout 30 dd bs=64K count="$1" iflag=fullblock,count_bytes status=none; }

# receive_parts copies so many bytes of stdin, and asks for each part on descriptor 3 when it has passed on the last.
receive_parts() {
	left=$1
	while [ "$left" -gt 0 ]; do
		say next >&3
		(receive $((left < part ? left : part))) || return
		left=$((left - part))
	done
}

unpack() { if [ "$encoding" = zstd ]; then LC_ALL=C exec zstd -dcq; else LC_ALL=C exec cat; fi; }

# cached holds if only this user could have written the program, and nothing has since it was checked.
# Any write would have replaced the time that it was given then.
cached() {
	[ -O "$name" ] && [ -x "$name" ] && [ "$(stat -c '%A %s %Y' "$name")" = "-r-x------ $size $checked" ]
}

# copy stores the program, which dmg sends in so many bytes.
copy() {
	trap 'rm -f "$new"' EXIT
	trap 'exit 1' HUP INT PIPE TERM
	try mktemp ./.new.XXXXXX
	new=$output
	try chmod 700 "$new"
	[ -x "$new" ] || fail noexec
	if ! { output=$(receive_parts "$1" | unpack 2>&1 >"$new"); } 3>&1; then
		case $output in *[Ww]rite*) fail_writing ;; *) fail damaged ;; esac
	fi
	[ "$(stat -c %s "$new")" = "$size" ] || fail damaged
	# A damaged copy must not be run. zstd has compared a checksum already, which costs far less than this.
	[ "$encoding" = zstd ] || [ "$(sha256sum <"$new")" = "$digest  -" ] || fail damaged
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
		! -name "$name" -cmin "+$keep_minutes" -delete 2>/dev/null
}

# mark_used renews the program's change time, so that no copy of another build removes it. Over NFS, that would end
# it while it runs. The time is renewed seldom, since the scan cache takes a new one for a new program.
mark_used() { find "./$name" -cmin "+$mark_minutes" -exec touch -ac {} + 2>/dev/null; }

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
	mark_used
	encoding=
	until cached; do
		[ -n "$encoding" ] || if zstd -V >/dev/null 2>&1; then encoding=zstd; else encoding=plain; fi
		say missing "$encoding"
		bytes=$(receive "$answer_size")
		case $bytes in
		*[1-9]*) copy $((bytes)) ;;
		*0) ;; # look again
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
