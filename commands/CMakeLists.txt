tacit_layer(tacit_commands FOLDERS report train PUBLIC tacit_curate tacit_methods)
