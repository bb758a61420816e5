package daemon

import (
	"kanat/bridge/kafka"
	"kanat/bridge/natsio"
	"kanat/routes"
)

// Rights are what a config needs in NATS, and in each Kafka cluster.
type Rights struct {
	NATS  natsio.Permissions     `json:"nats"`
	Kafka map[string][]kafka.ACL `json:"kafka"`
}

// LeastRights returns what the routes need and, with letters, what kanat dead needs too.
func LeastRights(config *routes.Config, letters bool) Rights {
	rights := Rights{natsio.LeastPermissions(config, letters), map[string][]kafka.ACL{}}
	for _, name := range config.ClustersInUse() {
		rights.Kafka[name] = kafka.LeastACLs(config, name, letters)
	}
	return rights
}
