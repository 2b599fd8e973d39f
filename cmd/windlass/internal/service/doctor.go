package service

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windlass/windlass/doctor"
)

type doctorOptions struct {
	doctor.Config
	cloud  cloudFlags
	format string
}

func doctorCommand() *cobra.Command {
	var o doctorOptions
	cmd := &cobra.Command{
		Use: "doctor PROJECT...", Short: "Find what would keep Windlass from working in a project, and change nothing", Args: cobra.MinimumNArgs(1),
		Long: "Check the credentials, the APIs, each permission, each cluster's control plane, and what would block a rotation\n" +
			"of each pool today. It only reads, and needs no server. Run it where the service is to run, as its account.\n\n" +
			"It exits 0 if all is well, and 1 if it finds a fault.",
		RunE: o.run,
	}
	flags := cmd.Flags()
	o.cloud.add(flags, &o.Workers)
	flags.BoolVar(&o.ReadOnly, "read-only", false, "check for the read-only role, in place of the ordinary ones")
	flags.BoolVar(&o.Autoneg, "autoneg", false, "also check for what installing autoneg takes")
	flags.StringVarP(&o.format, "output", "o", "", "print `json`, one finding on each line")
	cmd.MarkFlagsMutuallyExclusive("read-only", "autoneg")
	return cmd
}

func (o *doctorOptions) run(cmd *cobra.Command, projects []string) error {
	if o.format != "" && o.format != "json" {
		return fmt.Errorf("--output: %q is not json", o.format)
	}
	if err := o.cloud.check(&o.Workers); err != nil {
		return err
	}
	faults := 0
	subject := ""
	var writeErr error
	err := doctor.Examine(cmd.Context(), o.Config, projects, func(finding doctor.Finding) {
		if finding.Level == doctor.Fault {
			faults++
		}
		if o.format == "json" {
			writeErr = json.NewEncoder(cmd.OutOrStdout()).Encode(finding)
		} else {
			_, writeErr = io.WriteString(cmd.OutOrStdout(), describeFinding(finding, finding.Subject != subject))
		}
		subject = finding.Subject
	})
	if err == nil && faults > 0 {
		return fmt.Errorf("faults found: %d", faults)
	}
	if err != nil {
		return err
	}
	return writeErr
}

func describeFinding(finding doctor.Finding, withSubject bool) string {
	var lines []string
	if withSubject {
		lines = append(lines, finding.Subject)
	}
	lines = append(lines, fmt.Sprintf("  %-8s %s", finding.Level, finding.Message))
	for _, cure := range finding.Cure {
		lines = append(lines, "             "+cure)
	}
	return strings.Join(lines, "\n") + "\n"
}
