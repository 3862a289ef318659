
    - name: plain_answer
      produces: document
      estimate: { input_tokens: 40000, output_tokens: 1500 }
      activity:
        type: agent_loop
        description: A plain answer
        instruction: >-
          Answer the question that was asked, in your first sentence if you can. Look before you answer: in the
          files, their history, and whatever else your tools reach. Give the source of each fact, such as a file
          with its line, or a page. Keep what you found apart from what you infer, and say what you could not
          find out. Use no template, and no heading that the answer does not need. Be as long as the question
          needs and no longer. Change nothing; if you see something that should change, say so in a line.
        tools: [fs.read, fs.search, fs.log, proc.compute, reeve.graph.*, reeve.memory.search, reeve.task.escalate]
        fsProfile: read_only
        on_denial: continue
