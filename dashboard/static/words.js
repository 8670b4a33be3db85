// Numbers and the model's terms, as an operator reads them.

const WHOLE = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => WHOLE.format(value);
export const compact = (value) => COMPACT.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const ACTIONS = {
  none: "No action",
  restart_app: "Restart the job",
  run_diagnostics: "Run diagnostics",
  inspect_link: "Inspect the link",
  reset_gpu: "Reset the GPU",
  reboot_node: "Reboot the node",
  service_hardware: "Service the hardware",
};

export const codeName = (code) => `${code >= 10000 ? "SXid" : "Xid"} ${code}`;
export const adapterName = ({ ib_device, port }) => ib_device && `${ib_device}:${port ?? 1}`;
export const portName = (port) => joined(adapterName(port), port.interface) || port.pci;
export const jobName = ({ id, namespace, name }) => (name ? [namespace, name].filter(Boolean).join("/") : id);

/** Nodes choose their own names, so one must stay a single word when it is pasted into a shell. */
export const quoted = (text) => (/^\w[\w.:/=@-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
