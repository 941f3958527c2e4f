package agent

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// caller is where the process runs.
type caller struct {
	// distances has the kernel's distance to each NUMA node, from the nearest one that the process may run on.
	distances map[int]int
	// localRank numbers the processes of a job on one host. It is 0 outside a job.
	localRank int
}

// localRankVariables are those of Open MPI, of MPICH and Intel MPI, of PALS and of Slurm. Slurm's comes last, because
// an mpirun within a Slurm job passes the same value of it to all its processes.
var localRankVariables = []string{
	"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "SLURM_LOCALID",
}

// callerEnviron is the environment that the caller's libraries are asked under. They are asked in another working
// directory, and UCX reads a ucx.conf in the caller's just as one in UCX_CONFIG_DIR.
func callerEnviron() []string {
	const variable = "UCX_CONFIG_DIR"
	if _, err := os.Stat("ucx.conf"); err != nil || os.Getenv(variable) != "" {
		return os.Environ()
	}
	dir, _ := os.Getwd() // an empty value is ignored
	return append(os.Environ(), variable+"="+dir)
}

func thisCaller(nodes []host.Node) caller {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // with no CPU known, all nodes are equally far
	readRow := func(node int) string {
		row, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/node/node%d/distance", node))
		return string(row)
	}
	c := caller{distances: distances(nodes, allowed.IsSet, readRow)}
	for _, name := range localRankVariables {
		if rank, err := strconv.ParseUint(os.Getenv(name), 10, 16); err == nil {
			c.localRank = int(rank)
			break
		}
	}
	return c
}

// distances reads the row of each node that has an allowed CPU. A row has a number for every node, in their order.
func distances(nodes []host.Node, allowed func(cpu int) bool, readRow func(node int) string) map[int]int {
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b host.Node) int { return a.ID - b.ID })
	nearest := map[int]int{}
	for _, from := range nodes {
		if !slices.ContainsFunc(from.CPUs, allowed) {
			continue
		}
		nearest[from.ID] = 0
		row := strings.Fields(readRow(from.ID))
		if len(row) != len(nodes) {
			continue
		}
		for i, to := range nodes {
			distance, err := strconv.Atoi(row[i])
			if known, ok := nearest[to.ID]; err == nil && (!ok || distance < known) {
				nearest[to.ID] = distance
			}
		}
	}
	return nearest
}

// distanceTo takes an unknown node for the farthest.
func (c caller) distanceTo(node *int) int {
	if node != nil {
		if distance, known := c.distances[*node]; known {
			return distance
		}
	}
	return math.MaxInt
}
