# shellcheck shell=bash
# What the scripts share: installing what is missing, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
deps=$root/.deps
# The release that conda-forge's pieces are taken from, where the toolkit has none.
cuda_release=13.1

# With huge pages, compilers and nvdisasm spend less time in page faults.
huge_pages=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216

say() { echo "cudalive: $*" >&2; }
die() {
	say "$*"
	exit 1
}

has_gpu() { nvidia-smi -L 2>/dev/null | grep -q '^GPU'; }

# need_debian PACKAGE:CHECK...: a check is a command's name, or pc:NAME for a library.
need_debian() {
	local entry check missing=() as_root=()
	for entry; do
		check=${entry#*:}
		case $check in
		pc:*) pkg-config --exists "${check#pc:}" 2>/dev/null ;;
		py:*) python_with "${check#py:}" >/dev/null ;;
		*) command -v "$check" >/dev/null ;;
		esac || missing+=("${entry%%:*}")
	done
	((${#missing[@]})) || return 0
	command -v apt-get >/dev/null || die "install the equivalents of these Debian packages: ${missing[*]}"
	if ((EUID)); then
		command -v sudo >/dev/null || die "ask root to run: apt-get install ${missing[*]}"
		as_root=(sudo)
	fi
	say "installing Debian packages: ${missing[*]}"
	"${as_root[@]}" apt-get update -qq >&2
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
}

# Prints a Python that has the module.
python_with() {
	local python
	for python in python3 /usr/bin/python3; do
		"$python" -c 'import importlib, sys; importlib.import_module(sys.argv[1])' "$1" 2>/dev/null &&
			echo "$python" && return
	done
	return 1
}

# from_conda FOLDER WHAT MICROMAMBA-ARGUMENT...: fills .deps/FOLDER once.
from_conda() {
	local folder=$deps/$1 what=$2
	shift 2
	[[ -e $folder/.complete ]] && return
	command -v micromamba >/dev/null ||
		die "$what is missing; install the whole CUDA Toolkit, or micromamba so that it can come from conda-forge"
	say "installing $what from conda-forge into $folder"
	rm -rf "$folder"
	micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@" >&2
	touch "$folder/.complete"
}

# Sets nvcc, disassemblers and debugger_headers.
find_cuda() {
	local toolkit folder
	nvcc=${CUDA_HOME:+$CUDA_HOME/bin/nvcc}
	[[ -x $nvcc ]] || nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc) || {
		from_conda nvcc "the CUDA compiler" "cuda-version=$cuda_release" cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static
		nvcc=$deps/nvcc/bin/nvcc
	}
	toolkit=$(dirname "$(dirname "$(realpath "$nvcc")")")
	disassemblers=$toolkit/bin
	if [[ ! -x $disassemblers/nvdisasm || ! -x $disassemblers/cuobjdump ]]; then
		from_conda disassemblers "nvdisasm and cuobjdump" --no-deps "cuda-nvdisasm=$cuda_release" "cuda-cuobjdump=$cuda_release"
		disassemblers=$deps/disassemblers/bin
	fi
	PATH=$PATH:$toolkit/bin:$disassemblers
	for folder in extras/Debugger/include include targets/x86_64-linux/include; do
		debugger_headers=$toolkit/$folder
		[[ -e $debugger_headers/cudadebugger.h ]] && return
	done
	conda_debugger_headers "$cuda_release"
}

conda_debugger_headers() {
	from_conda "cuda-gdb-$1" "cudadebugger.h $1" --no-deps "cuda-gdb=$1"
	debugger_headers=$deps/cuda-gdb-$1/targets/x86_64-linux/include
}

need_build_tools() {
	need_debian build-essential:g++ pkg-config:pkg-config meson:meson ninja-build:ninja \
		libevent-dev:pc:libevent_core libjansson-dev:pc:jansson libelf-dev:pc:libelf \
		libmd-dev:pc:libmd libxxhash-dev:pc:libxxhash libzstd-dev:pc:libzstd libcmocka-dev:pc:cmocka
	find_cuda
}

# configure FOLDER [MESON-OPTION]...: quiet unless it fails.
configure() {
	local folder=$1 log
	shift
	local setup=(meson setup "$folder" "$root" "-Dnvcc=$nvcc" "-Dtoolkit_headers=['$debugger_headers']"
		"-Dtoolkit_programs=['$disassemblers']" "$@")
	if [[ ! -e $folder/build.ninja ]]; then
		log=$("${setup[@]}" 2>&1) || die "$log"
	elif (($#)); then
		log=$("${setup[@]}" --reconfigure 2>&1) || die "$log"
	fi
}

# build FOLDER [MESON-OPTION]...: likewise.
build() {
	local log
	say "building in $1"
	configure "$@"
	log=$(GLIBC_TUNABLES=$huge_pages ninja -C "$1" 2>&1) || die "$log"
}
