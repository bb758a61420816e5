package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"kanat/bridge/daemon"
	"kanat/routes"
)

func permissionsCommand(file *configFlag) *cobra.Command {
	var asJSON, letters bool
	cmd := &cobra.Command{
		Use:   "permissions",
		Short: "Print the least NATS permissions and Kafka ACLs that the routes need",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := file.load()
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), daemon.LeastRights(config, letters))
			}
			return printRights(cmd.OutOrStdout(), config, daemon.LeastRights(config, letters))
		},
	}
	cmd.Flags().BoolVar(&letters, "dead-letters", false, "add what kanat dead needs to open, replay and drop letters")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printRights(out io.Writer, config *routes.Config, rights daemon.Rights) error {
	var s sheet
	s.WriteString("# For Kanat's user in the NATS server's config\npermissions: ")
	if err := writeJSON(&s, rights.NATS); err != nil {
		return err
	}
	for _, name := range config.ClustersInUse() {
		fmt.Fprintf(&s.Builder, "\n# For kafka cluster %s; set PRINCIPAL, such as User:kanat\n", name)
		for _, acl := range rights.Kafka[name] {
			fmt.Fprintf(&s.Builder, "kafka-acls.sh --bootstrap-server %s --add --allow-principal \"$PRINCIPAL\" --%s %s --resource-pattern-type %s --operation %s\n",
				shellWord(config.Kafka[name].Brokers[0]), acl.Resource, shellWord(acl.Name), acl.Pattern, strings.Join(acl.Operations, " --operation "))
		}
	}
	return s.print(out)
}

func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
